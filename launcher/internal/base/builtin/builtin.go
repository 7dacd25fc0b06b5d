// Package builtin reads the built-in TOML files. They are part of the binary,
// and tested, so a fault in one is a panic.
package builtin

import (
	"fmt"
	"io/fs"

	"github.com/pelletier/go-toml/v2"

	"rankwatch.example/rankwatch/profiles"
)

// Text returns a file as it is written.
func Text(name string) string { return string(read(name)) }

func read(name string) []byte {
	data, err := fs.ReadFile(profiles.FS(), name)
	if err != nil {
		panic(err)
	}
	return data
}

// Decode returns what a file holds.
func Decode[T any](name string) *T { return DecodePart[T](name, read(name)) }

// DecodePart decodes a piece that was cut from the named file.
// Every launch waits for this, so it uses a faster library than the one that explains the mistakes in a user's files.
func DecodePart[T any](name string, part []byte) *T {
	decoded := new(T)
	if err := toml.Unmarshal(part, decoded); err != nil {
		panic(fmt.Errorf("%s: %w", name, err))
	}
	return decoded
}
