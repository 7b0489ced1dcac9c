package server

import (
	"net"
	"net/http"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// limitIdle returns a ConnState hook that keeps at most limit connections
// waiting for a request, and closes the one that has waited longest to admit another.
func limitIdle(limit int) func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	idle, _ := simplelru.NewLRU[net.Conn, struct{}](limit, nil) // fails only for a limit below 1
	return func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		if state != http.StateNew && state != http.StateIdle {
			idle.Remove(conn)
			return
		}
		if idle.Len() == limit {
			oldest, _, _ := idle.RemoveOldest()
			_ = oldest.Close() // its client connects again
		}
		idle.Add(conn, struct{}{})
	}
}
