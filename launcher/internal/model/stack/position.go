package stack

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// Wait is the way in which a rank is inside communication.
type Wait string

// The waits.
const (
	Outside Wait = ""
	Blocked Wait = "blocked" // in a call that returns when other ranks have done their part
	Polling Wait = "polling" // in a call that returns at once
	Device  Wait = "device"  // in any call that waits for a GPU, whose work may be communication or a long kernel
)

// Position is where a rank stands, without the library's inner frames, which
// change all the time while it waits.
type Position struct {
	Wait Wait   `json:"wait,omitempty"`
	Call string `json:"call,omitempty"`
	// Frames lead to Call, innermost first: Python's where there are any.
	Frames []Frame `json:"frames"`
}

// Same reports whether two positions are the same in every detail.
func (p *Position) Same(other *Position) bool {
	return p.Wait == other.Wait && p.Call == other.Call && slices.Equal(p.Frames, other.Frames)
}

// Locate reduces a stack to a position. It returns nil if there are no frames.
func (s *Stack) Locate() *Position {
	var position Position
	if len(s.Native) > 0 {
		frames := s.Native[s.Acting()].Frames
		cut := CutFrames(frames)
		position = Position{Wait: cut.Wait, Call: cut.Call, Frames: withoutEntry(frames[cut.Caller:])}
	}
	if len(s.Python) > 0 && len(s.Python[0].Frames) > 0 {
		position.Frames = s.actingPythonFrames()
		at := pythonCall(position.Frames)
		if at >= 0 && (position.Wait != Outside || !s.worksInside(position.Frames[:at])) {
			position.Call, position.Frames = position.Frames[at].Function, position.Frames[at+1:]
			if position.Wait != Device {
				position.Wait = Blocked
			}
		}
	}
	if position.Call == "" && len(position.Frames) == 0 {
		return nil
	}
	return &position
}

// actingPythonFrames returns those of the main thread. If that has handed its work to a thread
// that is in a collective, as in a hook of backward(), that thread's frames come first.
func (s *Stack) actingPythonFrames() []Frame {
	main := s.Python[0].Frames
	if !rules().Python.DelegatingFiles.Match(main[0].File) {
		return main
	}
	for _, thread := range s.Python[1:] {
		// A thread that Python started is the program's own, and has its entry in threading.py.
		if pythonCall(thread.Frames) >= 0 && !thread.Frames[len(thread.Frames)-1].IsWaiting() {
			return slices.Concat(thread.Frames, main)
		}
	}
	return main
}

// worksInside reports whether a collective, given its inner frames, is at a step that involves no
// other rank. Such a step may also wait for the GPU, which only the native frames rule out.
func (s *Stack) worksInside(frames []Frame) bool {
	return len(s.Native) > 0 && len(s.Native[0].Frames) > 0 && !s.Native[0].Serves() &&
		anyFunction(frames, rules().Python.LocalSteps)
}

// pythonCall returns the index of the outermost collective, or -1.
func pythonCall(frames []Frame) int {
	known := &rules().Python
	for i, frame := range slices.Backward(frames) {
		if known.CommunicationFiles.Match(frame.File) && known.Calls.Match(frame.Function) {
			return i
		}
	}
	return -1
}

// withoutEntry drops the C library's frames above main.
func withoutEntry(frames []Frame) []Frame {
	for len(frames) > 1 {
		last := frames[len(frames)-1]
		if !last.IsSystem() && !rules().System.EntryFunctions.Match(last.Function) {
			break
		}
		frames = frames[:len(frames)-1]
	}
	return frames
}

// Key is equal for positions that are the same place in the program. A rank
// outside communication may be running, so there the instruction is left out.
func (p *Position) Key() string {
	var key strings.Builder
	key.WriteString(p.Call)
	site := max(firstOwn(p.Frames), 0)
	for i, frame := range p.Frames[site:] {
		key.WriteString("\n" + path.Base(frame.Module) + " " + frame.Function)
		running := p.Wait == Outside && site+i == 0 && frame.Module != ""
		switch {
		case running:
		case frame.Offset != 0:
			key.WriteString(strconv.FormatUint(frame.Offset, 16))
		default:
			key.WriteString(frame.File + ":" + strconv.Itoa(frame.Line))
		}
	}
	return key.String()
}
