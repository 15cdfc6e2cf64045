package stackd

import (
	"context"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

// Bind connects every STACKD_MAP of a loaded collection to the session, now and after each restart
// of the daemon. A client takes any number of collections, and a collection one client.
//
// The collection needs the programs that call stackd, the maps that they pass, and the maps
// stackd_binding and stackd_slots, each under its name in the source. The client keeps its own
// references to them until [Client.Unbind] or [Client.Close].
func (c *Client) Bind(ctx context.Context, collection *ebpf.Collection) error {
	object, err := newObject(collection)
	if err != nil {
		return fmt.Errorf("bind: %w", err)
	}
	err = c.withSession(ctx, func(s *session) error {
		if object.binding.token.Load() != 0 {
			return errors.New("the collection is bound already")
		}
		object.resetCounters()
		if err := object.connect(ctx, s); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.objects = append(c.objects, object)
		return nil
	})
	if err != nil {
		object.close()
		return fmt.Errorf("bind: %w", err)
	}
	return nil
}

// Unbind undoes [Client.Bind]: BPF calls give ENOTCONN, and the ids given so far stay valid. Call
// it before closing the collection, whose programs and maps otherwise stay in memory until
// [Client.Close].
func (c *Client) Unbind(ctx context.Context, collection *ebpf.Collection) error {
	id, err := bindingID(collection)
	if err == nil {
		err = c.lockSetup(ctx)
	}
	if err != nil {
		return fmt.Errorf("unbind: %w", err)
	}
	defer c.unlockSetup()
	for i, object := range c.objects {
		if object.id == id {
			object.disconnect()
			c.removeObject(i)
			return nil
		}
	}
	return errors.New("unbind: the collection is not bound to this client")
}

func (c *Client) removeObject(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	object := c.objects[index]
	c.objects = append(c.objects[:index], c.objects[index+1:]...)
	object.addCounters(&c.totals.past)
	object.close()
}
