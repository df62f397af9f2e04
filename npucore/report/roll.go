package report

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"time"
)

// A launcher that is stopped, and so reads nothing, holds a process up no longer.
const rollPatience = time.Second

// Roll hears from each process of a job whether its last write succeeded. It
// listens on an abstract socket, which needs neither room on a disk nor the
// right to write to one, so it knows of processes that left nothing in the folder.
//
// A datagram is a record's name and an errno. Anyone on the host could send
// one, so no text from it is shown.
type Roll struct {
	socket  *net.UnixConn
	answers chan map[string]syscall.Errno
}

func rollAddress(folder string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: "@" + filepath.Base(folder)}
}

// OpenRoll is for whoever made the folder, whose name must be unique on the host.
func OpenRoll(folder string) (*Roll, error) {
	socket, err := net.ListenUnixgram("unixgram", rollAddress(folder))
	if err != nil {
		return nil, err
	}
	roll := &Roll{socket, make(chan map[string]syscall.Errno, 1)}
	go roll.listen()
	return roll, nil
}

func (r *Roll) listen() {
	answers := map[string]syscall.Errno{}
	datagram := make([]byte, 128)
	for {
		size, sender, err := r.socket.ReadFromUnix(datagram)
		if err != nil || sender != nil && sender.Name == r.socket.LocalAddr().String() {
			r.answers <- answers
			return
		}
		var name string
		var errno syscall.Errno
		if _, err := fmt.Sscan(string(datagram[:size]), &name, &errno); err == nil {
			answers[name] = errno
		}
	}
}

// close returns the last answer of each process. A nil Roll has heard none.
func (r *Roll) close() map[string]syscall.Errno {
	if r == nil {
		return nil
	}
	// This queues behind all that has been sent, and so ends listen after it has read those.
	_ = r.socket.SetDeadline(time.Now().Add(10 * rollPatience))
	_, _ = r.socket.WriteTo([]byte("end"), r.socket.LocalAddr())
	answers := <-r.answers
	_ = r.socket.Close()
	return answers
}

// answerRoll does nothing if nobody listens: the folder then has to speak for itself.
func answerRoll(folder, name string, failure error) {
	var errno syscall.Errno
	if failure != nil && !errors.As(failure, &errno) {
		errno = syscall.EIO
	}
	socket, err := net.DialUnix("unixgram", nil, rollAddress(folder))
	if err != nil {
		return
	}
	_ = socket.SetDeadline(time.Now().Add(rollPatience))
	_, _ = fmt.Fprintf(socket, "%s %d", name, errno)
	_ = socket.Close()
}
