// Package varlink is the client's side of Varlink on a Unix socket, with the descriptor passing
// that stock Varlink libraries lack.
//
// One call is under way at a time, so a reply's descriptors can't be taken for another's.
package varlink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxReplySize = 16 << 20
	maxFDs       = 253 // the kernel's limit for one message
)

// ErrBroken is wrapped by the error of a call that failed because the connection has ended.
var ErrBroken = errors.New("the connection to the daemon has ended")

// A Reply is the answer to one call. The caller must close it.
type Reply struct {
	Error      string          `json:"error"`
	Parameters json.RawMessage `json:"parameters"`
	fds        []int           // -1 once taken
}

// Take hands over the descriptor that the reply's parameters call index.
func (r *Reply) Take(index int) (fd int, err error) {
	if index < 0 || index >= len(r.fds) || r.fds[index] < 0 {
		return -1, fmt.Errorf("the reply came without its descriptor %d", index)
	}
	fd, r.fds[index] = r.fds[index], -1
	return fd, nil
}

// Close closes the descriptors that were not taken.
func (r *Reply) Close() {
	for _, fd := range r.fds {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
	r.fds = nil
}

// A Conn is a connection. It is safe for concurrent use.
type Conn struct {
	socket  *net.UnixConn
	turn    chan struct{} // full while a call is under way
	replies chan *Reply
	done    chan struct{}
	cause   error // set before done is closed
}

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		socket:  socket.(*net.UnixConn),
		turn:    make(chan struct{}, 1),
		replies: make(chan *Reply, 1),
		done:    make(chan struct{}),
	}
	go func() {
		c.cause = c.readReplies()
		c.socket.Close()
		close(c.done)
	}()
	return c, nil
}

// Done is closed when the connection has ended, from either side.
func (c *Conn) Done() <-chan struct{} {
	return c.done
}

// Err says why the connection has ended, or is nil while it lasts.
func (c *Conn) Err() error {
	select {
	case <-c.done:
		return fmt.Errorf("%w: %v", ErrBroken, c.cause)
	default:
		return nil
	}
}

// Close ends the connection, and with it the calls under way.
func (c *Conn) Close() {
	c.socket.Close()
	<-c.done
}

// Call sends a request with the descriptors fds, and waits for the reply. If ctx ends first, the
// peer may still carry the request out.
func (c *Conn) Call(ctx context.Context, method string, parameters any, fds ...int) (*Reply, error) {
	request, err := json.Marshal(map[string]any{"method": method, "parameters": parameters})
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := c.write(append(request, 0), fds); err != nil {
		// A peer that turns us away has left its reason to be read. After that the reader ends.
		c.socket.CloseRead()
	}

	// The turn lasts until the reply has come, even if the caller has stopped waiting.
	answer := make(chan *Reply)
	go func() {
		reply := c.nextReply()
		<-c.turn
		select {
		case answer <- reply:
		case <-ctx.Done():
			if reply != nil {
				reply.Close()
			}
		}
	}()
	select {
	case reply := <-answer:
		if reply == nil {
			return nil, c.Err()
		}
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Conn) write(request []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	n, _, err := c.socket.WriteMsgUnix(request, rights, nil)
	if err == nil && n < len(request) {
		_, err = c.socket.Write(request[n:])
	}
	return err
}

// nextReply returns nil if the connection ends without one.
func (c *Conn) nextReply() *Reply {
	select {
	case reply := <-c.replies:
		return reply
	case <-c.done:
	}
	select {
	case reply := <-c.replies:
		return reply
	default:
		return nil
	}
}

// readReplies reads between calls too, to notice a hang-up at once.
func (c *Conn) readReplies() error {
	chunk := make([]byte, 16<<10)
	for {
		reply := new(Reply)
		if err := c.readReply(reply, chunk); err != nil {
			reply.Close()
			return err
		}
		select {
		case c.replies <- reply:
		default:
			reply.Close()
			return errors.New("it sent a reply that no call asked for")
		}
	}
}

func (c *Conn) readReply(reply *Reply, chunk []byte) error {
	var message []byte
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	for len(message) <= maxReplySize && len(reply.fds) <= maxFDs {
		n, controlSize, flags, _, err := c.socket.ReadMsgUnix(chunk, control)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return errors.New("it hung up")
		} else if err != nil {
			return err
		}
		reply.fds = append(reply.fds, receivedFDs(control[:controlSize])...)
		if flags&unix.MSG_CTRUNC != 0 {
			return errors.New("this process has no room for more descriptors")
		}
		part, rest, ended := bytes.Cut(chunk[:n], []byte{0})
		if len(rest) > 0 {
			return errors.New("it sent more than one reply to a call")
		}
		if message = append(message, part...); ended {
			return json.Unmarshal(message, reply)
		}
	}
	return errors.New("it sent a reply that is too large")
}

func receivedFDs(control []byte) (all []int) {
	// The kernel wrote these, so they parse. Other kinds of message yield no descriptors.
	messages, _ := unix.ParseSocketControlMessage(control)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		all = append(all, fds...)
	}
	return all
}
