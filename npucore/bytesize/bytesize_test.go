package bytesize

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAUnitStartsJustPastItsSize(t *testing.T) {
	for bytes, want := range map[int64]string{
		0: "0 bytes", 1024: "1024 bytes", 1536: "1.50 KiB", 1 << 20: "1024.00 KiB",
		2 << 20: "2.00 MiB", 1 << 30: "1024.00 MiB", 1 << 40: "1024.00 GiB",
	} {
		assert.Equal(t, want, Format(bytes))
	}
}
