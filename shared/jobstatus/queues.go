package jobstatus

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/store/table"
)

// Queue is how far behind one of a job's queues is.
type Queue struct {
	Name, Job string
	// OldestDue is zero if nothing is due.
	OldestDue time.Time
}

// Queues returns every job's queues. Its cost does not grow with their length.
func (s *Service) Queues(ctx context.Context) ([]Queue, error) {
	var queues []Queue
	for _, job := range s.Jobs {
		for _, name := range job.Queues {
			queues = append(queues, Queue{Name: name, Job: job.Name})
		}
	}
	var reads errgroup.Group
	for i := range queues {
		reads.Go(func() (err error) {
			queues[i].OldestDue, err = table.OldestDue(ctx, s.Table, queues[i].Name, s.Now())
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, fmt.Errorf("read queues: %w", err)
	}
	return queues, nil
}
