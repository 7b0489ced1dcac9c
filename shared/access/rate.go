package access

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

const (
	// MaxOpenBodyBytes bounds the body of a request that needs no credential.
	MaxOpenBodyBytes = 64 << 10
	// rateSlots is how many counters a Rate has. Senders share them by a hash,
	// so the counters themselves cannot fill the table.
	rateSlots = 1024
)

// Rate limits a kind of request that needs no credential. It is counted in the
// table, so it holds across instances.
type Rate struct {
	// Name is a word that no other Rate has.
	Name   string
	Window time.Duration
	// PerSender is how many requests one address may make in a window.
	PerSender int
	// Total, unless zero, is how many all senders may make together. Give one to
	// a request that stores something.
	Total int
}

// SignInRate limits the ways of signing in, together.
var SignInRate = Rate{Name: "sign-in", Window: time.Minute, PerSender: 120}

type rateCount struct {
	Since time.Time `json:"since"`
	N     int       `json:"n"`
}

// LimitOpen is what every route that needs no credential does first. It bounds
// the request's body to MaxOpenBodyBytes and counts the request. It returns a
// fault of KindTooLarge or KindTooMany, and sets Retry-After for the latter. A
// refused request writes nothing.
func (s *Service) LimitOpen(w http.ResponseWriter, r *http.Request, rate Rate) error {
	if r.ContentLength > MaxOpenBodyBytes {
		return fault.TooLarge("", "The request has %d bytes; the limit here is %d KiB.", r.ContentLength, MaxOpenBodyBytes>>10)
	}
	r.Body = http.MaxBytesReader(w, r.Body, MaxOpenBodyBytes)
	wait, err := s.count(r.Context(), rate, sender(r))
	if err != nil {
		return fmt.Errorf("count %s request: %w", rate.Name, err)
	}
	if wait > 0 {
		seconds := int((wait + time.Second - 1) / time.Second)
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		return fault.TooMany("Too many requests. Try again in %d seconds.", seconds)
	}
	return nil
}

// LimitPrincipal counts an action of someone who is signed in, and returns a fault of KindTooMany past the rate.
func (s *Service) LimitPrincipal(ctx context.Context, by Principal, rate Rate) error {
	wait, err := s.count(ctx, rate, by.ID)
	if err == nil && wait > 0 {
		return fault.TooMany("Too many attempts. Try again in %s.", wait.Round(time.Second))
	}
	return err
}

// count adds a request to its counters, or returns how long its sender must wait.
func (s *Service) count(ctx context.Context, rate Rate, sender string) (wait time.Duration, err error) {
	counter := func(slot string) table.Key { return table.Key{PK: "RATE#" + rate.Name + "#" + slot, SK: "COUNT"} }
	keys, limits := []table.Key{counter(strconv.Itoa(table.Shard(sender, rateSlots)))}, []int{rate.PerSender}
	if rate.Total > 0 {
		keys, limits = append(keys, counter("all")), append(limits, rate.Total)
	}
	err = table.Retry(ctx, func() error {
		items, err := s.table.Get(ctx, keys...)
		if err != nil {
			return err
		}
		now := s.now()
		var ops []table.Op
		for i, item := range items {
			count, err := table.Decode[rateCount](item)
			if err != nil {
				return err
			}
			if now.Sub(count.Since).Abs() >= rate.Window {
				count = rateCount{Since: now}
			}
			item.Expires = count.Since.Add(rate.Window)
			if count.N >= limits[i] {
				wait = item.Expires.Sub(now)
				return nil
			}
			count.N++
			ops = append(ops, table.Put(item.With(count)))
		}
		return s.table.Write(ctx, ops...)
	})
	return wait, err
}

// sender returns the address that a request came from or, for IPv6, its
// network. Only a reverse proxy on this machine is believed about its client.
func sender(r *http.Request) string {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return ""
	}
	address := peer.Addr().Unmap()
	if address.IsLoopback() {
		hops := r.Header.Get("X-Forwarded-For")
		if client, err := netip.ParseAddr(strings.TrimSpace(hops[strings.LastIndex(hops, ",")+1:])); err == nil {
			address = client.Unmap()
		}
	}
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}
