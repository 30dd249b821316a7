// Package kafka is the connector for Kafka, on franz-go.
package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/sdk"
)

// Plugin returns the connector.
func Plugin() sdk.Plugin {
	config := new(sdk.Config[cluster])
	return sdk.Plugin{
		Doc:    "Reads and writes the topics of a Kafka cluster. Each source and handler has connections of its own.",
		Config: config, Handlers: []api.HandlerType{produce(config)}, Sources: []api.SourceType{consume(config)},
	}
}

type cluster struct {
	Brokers  []string          `json:"brokers" flowd:"required" doc:"Some of the cluster's brokers, each as host:port. They name the others."`
	ClientID string            `json:"client_id" default:"flowd" doc:"The name that the brokers' logs and quotas know this client by."`
	TLS      *tlsconfig.Client `json:"tls" doc:"Turns TLS on. An empty block trusts the system's authorities."`
	Auth     *auth             `json:"auth" flowd:"choice" doc:"The SASL mechanism to log in with."`
}

type auth struct {
	Plain    *login `json:"plain" doc:"PLAIN, which shows the password to anyone on the way unless TLS is on."`
	Scram256 *login `json:"scram_sha_256" doc:"SCRAM-SHA-256."`
	Scram512 *login `json:"scram_sha_512" doc:"SCRAM-SHA-512."`
}

type login struct {
	Username string `json:"username" flowd:"required" doc:"The user's name."`
	Password string `json:"password" flowd:"required,secret" doc:"The user's password."`
}

func (a *auth) mechanism() sasl.Mechanism {
	switch {
	case a.Plain != nil:
		return plain.Auth{User: a.Plain.Username, Pass: a.Plain.Password}.AsMechanism()
	case a.Scram256 != nil:
		return scram.Auth{User: a.Scram256.Username, Pass: a.Scram256.Password}.AsSha256Mechanism()
	}
	return scram.Auth{User: a.Scram512.Username, Pass: a.Scram512.Password}.AsSha512Mechanism()
}

func (c *cluster) Check() error {
	if len(c.Brokers) == 0 || slices.ContainsFunc(c.Brokers, func(broker string) bool { return !brokerAddress.MatchString(broker) }) {
		return api.Invalid("brokers", `list one or more brokers, each by itself and with no scheme, as ["kafka-1:9092", "kafka-2:9092"]`)
	}
	return c.TLS.Check()
}

// connect returns a client that has reached a broker. The library would
// otherwise go on trying in silence.
func (c *cluster) connect(ctx context.Context, log *slog.Logger, more ...kgo.Opt) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID(c.ClientID), kgo.DisableClientMetrics(),
		// The default would hold a batch for 5 s after each change of leader.
		kgo.MetadataMinAge(250 * time.Millisecond),
	}
	if c.TLS != nil {
		config, err := c.TLS.Config(log)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.Auth != nil {
		options = append(options, kgo.SASL(c.Auth.mechanism()))
	}
	client, err := kgo.NewClient(append(options, more...)...)
	if err != nil {
		return nil, err
	}
	// A handshake that the broker leaves unanswered heeds only the client's end.
	spare := context.AfterFunc(ctx, client.Close)
	if err = client.Ping(ctx); !spare() {
		err = ctx.Err()
	} else if err != nil {
		client.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to Kafka: %w", err)
	}
	return client, nil
}
