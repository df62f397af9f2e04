package errkind

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLabelSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("reading settings: %w", Value.Errorf("cut short: %w", io.EOF))
	assert.Equal(t, Value, KindOf(err))
	assert.ErrorIs(t, err, io.EOF)
	assert.EqualError(t, err, "reading settings: cut short: EOF")
}

func TestUnlabelledErrorIsRuntime(t *testing.T) {
	assert.Equal(t, Runtime, KindOf(io.EOF))
}
