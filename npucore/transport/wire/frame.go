package wire

import (
	"encoding/binary"
	"errors"

	"torchnpugo/npucore/transport"
)

// A frame is a prefix of little-endian 64-bit words, then a payload:
//
//	0     its kind
//	1     the length of the payload
//	2, 3  how many messages the sender has released, by lane
//	4-11  the message's header
const (
	kindWord     = 0
	lengthWord   = 1
	releasedWord = 2
	headerWord   = releasedWord + int(transport.Lanes)
	prefixSize   = 128 // keeps the payload aligned
	maxFrame     = prefixSize + transport.MaxPayload
)

// The kinds below transport.Lanes are messages in that lane.
const (
	kindPulse   = uint64(transport.Lanes) + iota // carries only the counts
	kindNotice                                   // the payload says why the sender gave up
	kindGoodbye                                  // the sender's last frame
)

var errMalformed = errors.New("it sent a malformed frame")

type frame []byte

func (f frame) word(index int) uint64 { return binary.LittleEndian.Uint64(f[8*index:]) }

func (f frame) setWord(index int, value uint64) { binary.LittleEndian.PutUint64(f[8*index:], value) }

// build makes a frame in buffer's memory, if that is large enough.
func build(buffer frame, kind uint64, header *transport.Header, payload []byte) frame {
	var prefix [prefixSize]byte
	f := append(append(buffer[:0], prefix[:]...), payload...)
	f.setWord(kindWord, kind)
	f.setWord(lengthWord, uint64(len(payload)))
	if header != nil {
		for i, word := range header {
			f.setWord(headerWord+i, word)
		}
	}
	return f
}

func (f frame) check() error {
	kind, length := f.word(kindWord), f.word(lengthWord)
	if kind > kindGoodbye || length > transport.MaxPayload || kind == kindNotice && length > transport.MaxNotice {
		return errMalformed
	}
	return nil
}

// payload is for frames that have been checked.
func (f frame) payload() []byte { return f[prefixSize:][:f.word(lengthWord)] }

// A pool keeps frames for reuse. The windows bound how many there are.
type pool []frame

func (p *pool) put(f frame) { *p = append(*p, f) }

// take returns nil if the pool is empty.
func (p *pool) take() (f frame) {
	if last := len(*p) - 1; last >= 0 {
		f, *p = (*p)[last], (*p)[:last]
	}
	return f
}
