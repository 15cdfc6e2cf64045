package stackd

import (
	"errors"
	"syscall"
)

// Errors to test for with [errors.Is].
var (
	// ErrClosed says that [Client.Close] was called.
	ErrClosed = errors.New("the client is closed")
	// ErrInvalidID says that no BPF call of this client has returned the id.
	ErrInvalidID = errors.New("no such id was given out")
	// ErrGone says that the id's stack was lost or forgotten.
	ErrGone = errors.New("the stack was lost or forgotten")
)

// A DaemonError is a refusal by the daemon.
type DaemonError struct {
	Name    string        `json:"-"`       // such as "io.stackd.LimitReached"
	Message string        `json:"message"` // the cause and the way out
	Errno   syscall.Errno `json:"errno"`   // 0 if the daemon gave none
}

func (e *DaemonError) Error() string {
	if e.Message == "" {
		return "the daemon answered " + e.Name
	}
	return e.Message
}

// Unwrap returns Errno, so that [errors.Is] can test for [os.ErrPermission], for example.
func (e *DaemonError) Unwrap() error {
	if e.Errno == 0 {
		return nil
	}
	return e.Errno
}
