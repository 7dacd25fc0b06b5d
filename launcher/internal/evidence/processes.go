package evidence

import (
	"encoding/json"
	"hash/maphash"

	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Processes are ranks. In JSON each distinct position and stack is written once, and the ranks
// share them again once they are read. Thousands of ranks usually stand in a few places.
type Processes []stack.Process

// sharePositions makes the ranks that stand in the very same place point to one position. Each node
// sends its own, and their frames would be the larger part of a large job's dump.
func (p Processes) sharePositions() {
	seed := maphash.MakeSeed()
	byHash, shared := map[uint64]*stack.Position{}, map[*stack.Position]*stack.Position{nil: nil}
	for i := range p {
		own := p[i].Position
		if _, seen := shared[own]; !seen {
			var hash maphash.Hash
			hash.SetSeed(seed)
			hash.WriteString(own.Call)
			for _, frame := range own.Frames {
				maphash.WriteComparable(&hash, frame)
			}
			first := byHash[hash.Sum64()]
			if first == nil || !first.Same(own) {
				first, byHash[hash.Sum64()] = own, own
			}
			shared[own] = first
		}
		p[i].Position = shared[own]
	}
}

type packedProcesses struct {
	Processes []stack.Process `json:"ranks"`
	// Uses holds each rank's position and stack, counted from 1.
	Uses      [][2]int          `json:"uses"`
	Positions []*stack.Position `json:"positions,omitempty"`
	Stacks    []*stack.Stack    `json:"stacks,omitempty"`
}

// numbering gives equal values the same number.
type numbering[T any] struct {
	values    []*T
	byPointer map[*T]int
	byContent map[string]int
}

func newNumbering[T any]() *numbering[T] {
	return &numbering[T]{byPointer: map[*T]int{nil: 0}, byContent: map[string]int{}}
}

func (n *numbering[T]) numberOf(value *T) int {
	if number, known := n.byPointer[value]; known {
		return number
	}
	content, _ := json.Marshal(value)
	if n.byContent[string(content)] == 0 {
		n.values = append(n.values, value)
		n.byContent[string(content)] = len(n.values)
	}
	n.byPointer[value] = n.byContent[string(content)]
	return n.byPointer[value]
}

// MarshalJSON merges equal positions and stacks.
func (p Processes) MarshalJSON() ([]byte, error) {
	var packed packedProcesses
	positions, stacks := newNumbering[stack.Position](), newNumbering[stack.Stack]()
	for _, process := range p {
		packed.Uses = append(packed.Uses, [2]int{positions.numberOf(process.Position), stacks.numberOf(process.Stack)})
		process.Position, process.Stack = nil, nil
		packed.Processes = append(packed.Processes, process)
	}
	packed.Positions, packed.Stacks = positions.values, stacks.values
	return json.Marshal(packed)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (p *Processes) UnmarshalJSON(data []byte) error {
	var packed packedProcesses
	err := json.Unmarshal(data, &packed)
	for i := range min(len(packed.Processes), len(packed.Uses)) {
		packed.Processes[i].Position = numbered(packed.Positions, packed.Uses[i][0])
		packed.Processes[i].Stack = numbered(packed.Stacks, packed.Uses[i][1])
	}
	*p = packed.Processes
	return err
}

func numbered[T any](values []*T, number int) *T {
	if number < 1 || number > len(values) {
		return nil
	}
	return values[number-1]
}
