package unwind

import (
	"bytes"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

const (
	maxVariables = 1 << 14
	// maxVariableBytes is the kernel's limit for one.
	maxVariableBytes = 128 << 10
)

// Environ returns the entries of the environment as the process's C library now has them, or nil.
func (s *Space) Environ() (entries []string) {
	list := s.pointerAt(s.environAddress())
	for ; len(entries) < maxVariables; list += 8 {
		entry := s.pointerAt(list)
		if entry == 0 {
			break
		}
		entries = append(entries, s.stringAt(entry))
	}
	return entries
}

// environAddress looks in the executable first: if that has a copy of the variable, the C library uses it too.
func (s *Space) environAddress() (address uint64) {
	executable := fileName(proc.Executable(s.pid))
	isExecutable := func(file string) bool { return file == executable }
	isSystem := func(file string) bool { return stack.Frame{Module: file}.IsSystem() }
	s.cache.guard(func() {
		for _, wanted := range []func(string) bool{isExecutable, isSystem} {
			for _, mapping := range s.mappings {
				if address == 0 && wanted(fileName(mapping.Path)) {
					address = s.locate(mapping.Start).exported("__environ")
				}
			}
		}
	})
	return address
}

// exported returns the address in the process of a symbol that the place's module defines, or zero.
func (p place) exported(name string) uint64 {
	if p.module == nil {
		return 0
	}
	table := p.module.exportedSymbols()
	for i := range table.count() {
		if symbol := table.at(i); symbol.Shndx != 0 && table.name(i) == name {
			return symbol.Value + p.bias
		}
	}
	return 0
}

// pointerAt returns zero for what cannot be read.
func (s *Space) pointerAt(address uint64) uint64 {
	var word [8]byte
	if !s.read(address, word[:]) {
		return 0
	}
	return little.Uint64(word[:])
}

func (s *Space) stringAt(address uint64) string {
	for size := 256; ; size *= 8 {
		buffer := make([]byte, size)
		n, _ := ReadMemory(s.pid, address, buffer)
		text, _, ended := bytes.Cut(buffer[:n], []byte{0})
		if ended || n < size || size >= maxVariableBytes {
			return string(text)
		}
	}
}
