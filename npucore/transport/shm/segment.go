package shm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"go.uber.org/multierr"
	"golang.org/x/sys/unix"

	"torchnpugo/npucore/transport"
)

// A file that could shrink would turn a read of its mapping into SIGBUS.
const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

// An Address tells peers where a segment is.
type Address struct {
	Domain     string // see Reaches
	Owner      Process
	Descriptor int
	Name       string // random, so that a reused descriptor is not mistaken for it
	Created    uint64 // in the unit of Process.Started
}

// Reaches reports whether the owners of two segments can share memory.
func (a Address) Reaches(other Address) bool {
	return a.Domain != "" && a.Domain == other.Domain
}

// Outlived reports whether other is a leftover: made before a's owner started,
// by a process of this host that is now dead.
func (a Address) Outlived(other Address) bool {
	return a.Reaches(other) && other.Created < a.Owner.Started && other.Owner.state() == transport.Lost
}

func (a Address) path() string { return fmt.Sprintf("/proc/%d/fd/%d", a.Owner.ID, a.Descriptor) }

// check makes sure that opening the path would open a segment and nothing else.
func (a Address) check() error {
	target, err := os.Readlink(a.path())
	if err == nil && target != "/memfd:"+a.Name+" (deleted)" {
		return os.ErrNotExist
	}
	return err
}

// A Segment is the shared memory of one rank in one group.
type Segment struct {
	view
	rank    int
	address Address
	file    *os.File // nil once withdrawn
}

// Create makes the segment of one of so many ranks, with stagingSize bytes for
// payloads. All ranks must give the same size.
func Create(rank, ranks, stagingSize int) (*Segment, error) {
	name := "torch_npu_go-hccl-" + rand.Text()
	descriptor, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	s := &Segment{rank: rank, file: os.NewFile(uintptr(descriptor), name)}
	size := stagingOffset(ranks) + stagingSize
	if err = multierr.Append(s.file.Chmod(0o600), s.file.Truncate(int64(size))); err == nil {
		_, err = unix.FcntlInt(uintptr(descriptor), unix.F_ADD_SEALS, seals)
	}
	if err == nil {
		s.view, err = mapSegment(descriptor, size, ranks)
	}
	if err != nil {
		return nil, multierr.Append(err, s.file.Close())
	}
	s.address = Address{Owner: Process{ID: os.Getpid()}, Descriptor: descriptor, Name: name, Created: uptime()}
	if _, s.address.Owner.Started, err = inspect(os.Getpid()); err == nil {
		s.address.Domain = domain(s.address)
	}
	return s, nil
}

func mapSegment(descriptor, size, ranks int) (view, error) {
	memory, err := unix.Mmap(descriptor, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return view{}, os.NewSyscallError("mmap", err)
	}
	// Forked children have no use for it. Should this fail, they only hold it longer.
	_ = unix.Madvise(memory, unix.MADV_DONTFORK)
	return newView(memory, ranks), nil
}

func (v *view) unmap() {
	_ = unix.Munmap(v.memory) // fails only for what is not a mapping
	*v = view{}
}

// Address is what a peer passes to Link.
func (s *Segment) Address() Address { return s.address }

// Staging is where payloads must lie.
func (s *Segment) Staging() []byte { return s.staging }

// Bell is rung by the links of this segment's peers.
func (s *Segment) Bell() *Bell { return &s.control.bell }

// Link maps a peer's segment. If that is no more, Probe on the link says so.
func (s *Segment) Link(peer int, address Address) (transport.Link, error) {
	theirs, err := s.open(address)
	if err != nil {
		// The descriptors of a process that is exiting give several errors.
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ESRCH) || address.Owner.state() == transport.Lost {
			return absent{address.Owner}, nil
		}
		return nil, err
	}
	l := &link{own: s, theirs: theirs, owner: address.Owner, out: &s.ports[peer], in: &theirs.ports[s.rank]}
	l.out.joined.Store(1)
	theirs.control.bell.Ring()
	return l, nil
}

func (s *Segment) open(address Address) (view, error) {
	if err := address.check(); err != nil {
		return view{}, err
	}
	descriptor, err := unix.Open(address.path(), unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return view{}, os.NewSyscallError("open", err)
	}
	defer unix.Close(descriptor) //nolint:errcheck // nothing was written through it
	// The peer may have reused its descriptor since the first check.
	opened := Address{Owner: s.address.Owner, Descriptor: descriptor, Name: address.Name}
	if err := opened.check(); err != nil {
		return view{}, err
	}
	var stat unix.Stat_t
	found, err := unix.FcntlInt(uintptr(descriptor), unix.F_GET_SEALS, 0)
	if multierr.Append(err, unix.Fstat(descriptor, &stat)) != nil || found&seals != seals || stat.Size != int64(len(s.memory)) {
		return view{}, errors.New("its shared memory has the wrong shape")
	}
	return mapSegment(descriptor, len(s.memory), len(s.ports))
}

// Withdraw gives back the descriptor, once every peer has joined.
func (s *Segment) Withdraw() {
	if s.file != nil {
		_ = s.file.Close() // nothing was written through it
		s.file = nil
	}
}

// Close frees the segment, after its links have been closed and when nothing
// uses its bell or staging.
func (s *Segment) Close() {
	if s.control != nil {
		s.control.left.Store(1) // for peers that mapped it, though this rank linked to none
	}
	s.Withdraw()
	s.unmap()
}
