// Package bytesize writes sizes as PyTorch's allocators do in their messages.
package bytesize

import "fmt"

// Format gives, for example, "512 bytes" or "1.50 GiB".
func Format(bytes int64) string {
	switch {
	case bytes <= 1<<10:
		return fmt.Sprintf("%d bytes", bytes)
	case bytes <= 1<<20:
		return fmt.Sprintf("%.2f KiB", float64(bytes)/(1<<10))
	case bytes <= 1<<30:
		return fmt.Sprintf("%.2f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.2f GiB", float64(bytes)/(1<<30))
}
