package child

import (
	"sync/atomic"
	"time"
)

const (
	chunkSize = 128 << 10
	maxChunks = 16
	// scanTimeout is how long the job's output may wait for a scanner that has
	// fallen behind. After that it flows unscanned until the scanner catches up.
	scanTimeout = time.Second
)

// Scanner reads a copy of one stream.
type Scanner interface {
	// Scan takes the next bytes, and is told how many more are waiting.
	Scan(data []byte, waiting int)
	Close() error
}

// scanQueue lends buffers to a relay and passes them to a scanner in the background.
type scanQueue struct {
	free, filled chan []byte
	done         chan struct{}
	current      []byte
	// spare holds the buffers that have come back. The latest is taken first, since it is still in the processor's cache.
	spare  [][]byte
	made   int
	behind bool
	// waiting counts the bytes in filled.
	waiting atomic.Int64
}

func newScanQueue(open func() Scanner) *scanQueue {
	q := &scanQueue{free: make(chan []byte, maxChunks), filled: make(chan []byte, maxChunks), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		var scanner Scanner
		for data := range q.filled {
			if scanner == nil {
				scanner = open()
			}
			scanner.Scan(data, int(q.waiting.Add(-int64(len(data)))))
			q.free <- data[:cap(data)]
		}
		if scanner != nil {
			_ = scanner.Close()
		}
	}()
	return q
}

func (q *scanQueue) buffer() []byte {
	if q.current == nil {
		q.current = make([]byte, chunkSize)
	}
	return q.current
}

// scan passes on the first n bytes of the current buffer, if another can take its place.
func (q *scanQueue) scan(n int) {
	for len(q.free) > 0 {
		q.spare = append(q.spare, <-q.free)
	}
	var next []byte
	switch {
	case len(q.spare) > 0:
		next, q.spare = q.spare[len(q.spare)-1], q.spare[:len(q.spare)-1]
	case q.made < maxChunks-1:
		q.made++
	case q.behind:
		return
	default:
		select {
		case next = <-q.free:
		case <-time.After(scanTimeout):
			q.behind = true
			return
		}
	}
	q.waiting.Add(int64(n))
	q.filled <- q.current[:n]
	q.current, q.behind = next, false
}

func (q *scanQueue) close() {
	close(q.filled)
	select {
	case <-q.done:
	case <-time.After(10 * scanTimeout):
	}
}
