package accesslog

import (
	"errors"
	"io"
	"slices"
)

// run is a series of records in the order of time.
type run interface {
	// next returns io.EOF after the last record.
	next() (Record, error)
}

type memoryRun struct {
	unread []Record
}

func (r *memoryRun) next() (Record, error) {
	if len(r.unread) == 0 {
		return Record{}, io.EOF
	}
	record := r.unread[0]
	r.unread = r.unread[1:]
	return record, nil
}

// merge calls visit with the records of all runs, the earliest first.
func merge(runs []run, visit func(Record)) error {
	var queue headQueue
	// Backward, so that of two runs that start at the same time, the one that was read first goes first.
	for _, r := range slices.Backward(runs) {
		if err := queue.pushNextOf(r); err != nil {
			return err
		}
	}
	for len(queue.heads) > 0 {
		earliest := queue.pop()
		visit(earliest.record)
		if err := queue.pushNextOf(earliest.run); err != nil {
			return err
		}
	}
	return nil
}

// head is the earliest record of a run that has not been visited.
type head struct {
	record Record
	run    run
}

// headQueue has the head of each run that has not ended, the earliest first.
type headQueue struct {
	heads []head
}

// pushNextOf puts the run's next record, if it has one, before all that are not earlier.
func (q *headQueue) pushNextOf(r run) error {
	record, err := r.next()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	compare := func(queued head, record Record) int { return byTime(queued.record, record) }
	position, _ := slices.BinarySearchFunc(q.heads, record, compare)
	q.heads = slices.Insert(q.heads, position, head{record: record, run: r})
	return nil
}

func (q *headQueue) pop() head {
	earliest := q.heads[0]
	q.heads = slices.Delete(q.heads, 0, 1)
	return earliest
}
