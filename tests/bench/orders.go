package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"time"
)

// customers is how many different values customer.id has.
const customers = 50_000

// order is the message of every workload: about 280 bytes of JSON, all of
// which follows from its id, so that any output can be checked alone.
type order struct {
	id, customer, cents int
	name, tier, region  string
	items               [][2]int
}

func newOrder(id int) order {
	random := rand.New(rand.NewPCG(uint64(id), 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	o := order{
		id: id, customer: random.IntN(customers), cents: 100 + random.IntN(99_900),
		name:   pick("Ada", "Björn", "Chen", "Dalia", "Émile", "Femi") + " " + pick("Okafor", "Lindqvist", "Tanaka", "Moreau", "Novak"),
		tier:   pick("gold", "silver", "bronze"),
		region: pick("eu-west", "us-east", "ap-south", "sa-east"),
	}
	for range 1 + random.IntN(4) {
		o.items = append(o.items, [2]int{random.IntN(100_000), 1 + random.IntN(9)})
	}
	return o
}

func (o order) json() []byte {
	text := fmt.Appendf(make([]byte, 0, 360), `{"id":%d,"customer":{"id":"c-%05d","name":%q,"tier":%q},"region":%q,"items":[`,
		o.id, o.customer, o.name, o.tier, o.region)
	for _, item := range o.items {
		text = fmt.Appendf(text, `{"sku":"sku-%05d","quantity":%d},`, item[0], item[1])
	}
	return fmt.Appendf(text[:len(text)-1], `],"total":%d.%02d,"placed_at":%q,"note":"leave it at the front desk"}`,
		o.cents/100, o.cents%100, time.Unix(1_800_000_000+int64(o.id), 0).UTC().Format(time.RFC3339))
}

// writeOrders writes the first count orders to a file, a line each.
func writeOrders(path string, count int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	lines := bufio.NewWriterSize(file, 1<<20)
	for id := range count {
		_, _ = lines.Write(append(newOrder(id).json(), '\n')) // Flush reports the error.
	}
	// Synced now, so that writing it out does not fall into the timed part.
	return errors.Join(lines.Flush(), file.Sync(), file.Close())
}

// An output says which order a body was made from, and whether it was made rightly.
type output func(body []byte) (from order, right bool)

func mapped(body []byte) (order, bool) {
	var got struct {
		ID          *int
		Who, Region string
		Total       float64
		VIP         *bool
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&got) != nil || decoder.More() || got.ID == nil || got.VIP == nil {
		return order{}, false
	}
	o := newOrder(*got.ID)
	return o, got.Who == strings.ToUpper(o.name) && got.Region == o.region &&
		got.Total == float64(2*o.cents)/100 && *got.VIP == (o.tier == "gold")
}

func unchanged(body []byte) (order, bool) {
	o := orderOf(body)
	return o, bytes.Equal(body, o.json())
}

func uppercased(body []byte) (order, bool) {
	o := orderOf(body)
	return o, bytes.Equal(body, bytes.ToUpper(o.json()))
}

// orderOf returns the order that has body's id. A body without one is compared with order 0.
func orderOf(body []byte) order {
	var got struct{ ID int }
	_ = json.Unmarshal(body, &got)
	return newOrder(got.ID)
}

// An ordering gives an order's key and rank. Within a key, ranks must not fall.
type ordering func(order) (key, rank int)

func byCustomer(o order) (key, rank int) { return o.customer, o.id }

func byPriority(o order) (key, rank int) { return 0, 9 - lane(o.id) }

// checker verifies that each order comes out once, with the right value.
type checker struct {
	output output
	order  ordering
	due    []bool
	// missing counts the orders that are still due.
	missing int
	// latest is the id of the last that came out.
	latest int
	ranks  map[int]int
}

// newChecker expects the first count orders or, unless takes is nil, those of them that it takes.
func newChecker(count int, output output, takes func(id int) bool) *checker {
	c := &checker{output: output, due: make([]bool, count), ranks: map[int]int{}}
	for id := range count {
		if takes == nil || takes(id) {
			c.due[id] = true
			c.missing++
		}
	}
	return c
}

func (c *checker) see(body []byte) error {
	o, right := c.output(body)
	switch {
	case !right:
		return fmt.Errorf("this output is wrong: %s", body)
	case o.id < 0 || o.id >= len(c.due) || !c.due[o.id]:
		return fmt.Errorf("order %d came out twice, or should not have come out", o.id)
	}
	c.due[o.id], c.latest = false, o.id
	c.missing--
	if c.order != nil {
		key, rank := c.order(o)
		if rank < c.ranks[key] {
			return fmt.Errorf("order %d came out of turn", o.id)
		}
		c.ranks[key] = rank
	}
	return nil
}

func (c *checker) finish() error {
	if c.missing > 0 {
		return fmt.Errorf("%d orders never came out", c.missing)
	}
	return nil
}

// lines checks a whole output that has a body a line.
func (c *checker) lines(r io.Reader) error {
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		if err := c.see(lines.Bytes()); err != nil {
			return err
		}
	}
	return errors.Join(lines.Err(), c.finish())
}

// checkMappedFile checks that a file holds the mapping of count orders.
func checkMappedFile(path string, count int) error { return newChecker(count, mapped, nil).file(path) }

func (c *checker) file(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.lines(file)
}
