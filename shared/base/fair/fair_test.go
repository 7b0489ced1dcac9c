package fair

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestGroupsTakeTurnsAtEveryLevel(t *testing.T) {
	pool, hold := NewPool(1, 0, 0), make(chan struct{})
	var batch Batch
	var order []string
	batch.Queue(pool, []string{"first", "", ""}, func() error { <-hold; return nil })
	for _, path := range []string{"a/storm/1", "a/storm/2", "a/storm/3", "a/storm/2", "a/calm/1", "b/x/1", "b/x/2"} {
		batch.Queue(pool, strings.Split(path, "/"), func() error {
			order = append(order, path)
			return nil
		})
	}
	close(hold)
	want := []string{"a/storm/1", "b/x/1", "a/calm/1", "b/x/2", "a/storm/2", "a/storm/3"}
	if err := batch.Wait(); err != nil || !slices.Equal(order, want) {
		t.Errorf("ran %v, %v; want %v", order, err, want)
	}
}

func TestLimitsHoldAndEveryRequestIsFollowedByARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := []int{6, 3, 2, 1}
		pool, random := NewPool(limits[:3]...), rand.New(rand.NewPCG(1, 1))
		var batch Batch
		var mu sync.Mutex
		running, most, owed := map[string]int{}, make([]int, len(limits)), map[string]bool{}
		count := func(path []string, by int) {
			mu.Lock()
			defer mu.Unlock()
			for depth := range limits {
				group := fmt.Sprint(path[:depth])
				running[group] += by
				most[depth] = max(most[depth], running[group])
			}
			if by > 0 {
				delete(owed, fmt.Sprint(path))
			}
		}
		for range 2000 {
			path := []string{fmt.Sprint(random.IntN(4)), fmt.Sprint(random.IntN(3)), fmt.Sprint(random.IntN(5))}
			takes := time.Duration(random.IntN(20)) * time.Second
			owed[fmt.Sprint(path)] = true
			batch.Queue(pool, path, func() error {
				count(path, 1)
				time.Sleep(takes)
				count(path, -1)
				return nil
			})
			time.Sleep(time.Duration(random.IntN(3)) * time.Second)
			synctest.Wait()
		}
		err := batch.Wait()
		synctest.Wait()
		if err != nil || !slices.Equal(most, limits) || len(owed) > 0 || len(pool.root.children) > 0 {
			t.Errorf("at most %v ran at once, %v never ran, %d groups are left; %v", most, owed, len(pool.root.children), err)
		}
	})
}

func TestAFailureOrAPanicHoldsUpNoOtherTask(t *testing.T) {
	pool, broken := NewPool(1), errors.New("broken")
	var batch Batch
	ran := false
	batch.Queue(pool, []string{"a"}, func() error { return broken })
	batch.Queue(pool, []string{"b"}, func() error { panic("bug") })
	batch.Queue(pool, []string{"c"}, func() error { ran = true; return nil })
	if err := batch.Wait(); !errors.Is(err, broken) || !strings.HasPrefix(err.Error(), "2 failed") || !ran {
		t.Errorf("got %v, and the last task ran: %v", err, ran)
	}
}
