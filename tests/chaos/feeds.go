package chaos

// delivery is how often a feed may give a message's effect.
type delivery int

const (
	atLeastOnce delivery = iota
	exactlyOnce
	atMostOnce
)

// attempts is how many the flow's listeners give a message.
const attempts = 5

// feed is a way by which a lane's messages come out.
type feed struct {
	name, lane string
	delivery   delivery
	// outputs names the destinations that each get an effect, all from one run.
	outputs []string
	// wants is nil if it takes all of its lane.
	wants func(*message) bool
	// app says that it calls the app, which answers as the message's fate says.
	app     bool
	ordered bool
	// replayed says that its dead letters are cured and replayed, and not purged.
	replayed bool
}

var (
	effects   = []string{"effects"}
	sequenced = []string{"sequenced"}
)

// feeds has the name that each owner in workload.hcl gives its effects.
var feeds = []*feed{
	{name: "ordered", lane: "ordered", delivery: exactlyOnce, outputs: sequenced, app: true, ordered: true},
	{name: "fork", lane: "fork", delivery: exactlyOnce, outputs: []string{"effects", "copies", "echoes"}, app: true, replayed: true},
	{name: "all", lane: "news", delivery: atLeastOnce, outputs: sequenced, app: true, ordered: true},
	{name: "red", lane: "news", delivery: exactlyOnce, outputs: effects, wants: coloured("red"), app: true, replayed: true},
	{name: "glance", lane: "news", delivery: atMostOnce, outputs: effects},
	{name: "groups", lane: "news", delivery: exactlyOnce, outputs: effects},
	{name: "timed-red", lane: "timed", delivery: exactlyOnce, outputs: effects, wants: coloured("red"), app: true},
	{name: "timed-green", lane: "timed", delivery: atLeastOnce, outputs: effects, wants: coloured("green"), app: true},
	{name: "twice", lane: "twice", delivery: exactlyOnce, outputs: effects},
	{name: "deadlines", lane: "deadlines", delivery: exactlyOnce, outputs: effects},
	{name: "due", lane: "deadlines", delivery: atLeastOnce, outputs: effects, wants: func(m *message) bool { return m.key == m.n }},
	{name: "answer", lane: "questions", delivery: exactlyOnce, outputs: effects},
	{name: "lines", lane: "lines", delivery: exactlyOnce, outputs: sequenced, ordered: true},
	{name: "pulled", lane: "pulled", delivery: atLeastOnce, outputs: []string{"receiver"}},
}

func coloured(colour string) func(*message) bool {
	return func(m *message) bool { return m.colour == colour }
}

func (f *feed) takes(m *message) bool { return m.lane == f.lane && (f.wants == nil || f.wants(m)) }
