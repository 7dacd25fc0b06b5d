package report

import "bufio"

// indenter lays compact JSON out as json.Indent does, but as it passes. json.Indent needs the whole
// result in memory, which for a large job is more than all else that a report holds.
type indenter struct {
	// out keeps its first error for Flush.
	out   *bufio.Writer
	depth int
	// opened is set right after a bracket, since an empty list or object stays on one line.
	opened, inString, escaped bool
}

func (in *indenter) Write(compact []byte) (int, error) {
	for _, c := range compact {
		if in.inString {
			in.inString, in.escaped = c != '"' || in.escaped, c == '\\' && !in.escaped
			_ = in.out.WriteByte(c)
			continue
		}
		closes := c == '}' || c == ']'
		if closes {
			in.depth--
		}
		if closes != in.opened {
			in.newLine()
		}
		_ = in.out.WriteByte(c)
		in.opened, in.inString = c == '{' || c == '[', c == '"'
		switch {
		case in.opened:
			in.depth++
		case c == ',':
			in.newLine()
		case c == ':':
			_ = in.out.WriteByte(' ')
		}
	}
	return len(compact), nil
}

func (in *indenter) newLine() {
	_ = in.out.WriteByte('\n')
	for range in.depth {
		_, _ = in.out.WriteString("  ")
	}
}
