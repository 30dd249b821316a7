package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/eclipse/paho.golang/packets"

	"github.com/flowd/flowd/tests/servers"
)

// mqttSystem is Mosquitto, with a session "bench" that holds the orders at QoS 1.
var mqttSystem = system{
	plugin: "mqtt", scale: 0.3, program: &servers.MosquittoProgram,
	start: func(ctx context.Context) (*servers.Server, error) {
		server, err := servers.Mosquitto(servers.Options{})
		if err != nil {
			return nil, err
		}
		return server, onMQTT(ctx, mqttURL(server), "bench", func(c *mqttClient) error {
			c.send(&packets.Subscribe{PacketID: 1, Properties: &packets.Properties{}, Subscriptions: []packets.SubOptions{{Topic: "orders", QoS: 1}}})
			_, err := receive[*packets.Suback](c)
			return err
		})
	},
	address: mqttURL, put: putMQTT, take: takeMQTT,
	workers: 4,
	config:  "url = ADDRESS",
	handler: `handler "mqtt.publish" { topic = "orders" }`,
	source:  "source \"mqtt.subscribe\" \"import\" {\n  topics = [\"orders\"]\n  client_id = \"bench\"",
	output:  "{ mqtt: { urls: [ADDRESS], client_id: publisher, topic: orders, qos: 1, max_in_flight: 1024 } }",
	// Bento acknowledges a message before it has stored it, and has no setting for that.
	input: "{ mqtt: { urls: [ADDRESS], client_id: bench, topics: [orders], qos: 1, clean_session: false } }",
}

func mqttURL(s *servers.Server) string { return servers.URL("tcp", s.Address, "") }

// mqttClient writes packets itself, as Paho's client would be slower than the broker.
type mqttClient struct {
	*bufio.ReadWriter
	window int
}

// send leaves errors to the next receive.
func (c *mqttClient) send(packet packets.Packet) { _, _ = packet.WriteTo(c) }

func receive[P packets.Packet](c *mqttClient) (wanted P, err error) {
	if c.Reader.Buffered() == 0 {
		if err := c.Flush(); err != nil {
			return wanted, err
		}
	}
	packet, err := packets.ReadPacket(c)
	if err != nil {
		return wanted, err
	}
	wanted, ok := packet.Content.(P)
	if !ok {
		return wanted, fmt.Errorf("the broker sent %s", packet)
	}
	return wanted, nil
}

func onMQTT(ctx context.Context, address, id string, use func(*mqttClient) error) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return err
	}
	conn, err := net.Dial("tcp", parsed.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := &mqttClient{ReadWriter: bufio.NewReadWriter(bufio.NewReaderSize(conn, 64<<10), bufio.NewWriterSize(conn, 64<<10))}
	c.send(&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, KeepAlive: 600,
		UsernameFlag: true, Username: servers.User, PasswordFlag: true, Password: []byte(servers.Password),
		Properties: &packets.Properties{SessionExpiryInterval: new(uint32(3600)), ReceiveMaximum: new(uint16(2000))},
	})
	connack, err := receive[*packets.Connack](c)
	if err != nil || connack.Properties.ReceiveMaximum == nil {
		return fmt.Errorf("the broker answered %v: %w", connack, err)
	}
	c.window = int(*connack.Properties.ReceiveMaximum)
	return errors.Join(use(c), c.Flush())
}

func putMQTT(ctx context.Context, address string, bodies [][]byte) error {
	return onMQTT(ctx, address, "publisher", func(c *mqttClient) error {
		for sent, confirmed := 0, 0; confirmed < len(bodies); confirmed++ {
			for ; sent < min(confirmed+c.window, len(bodies)); sent++ {
				c.send(&packets.Publish{Topic: "orders", QoS: 1, PacketID: uint16(1 + sent%60_000), Payload: bodies[sent], Properties: &packets.Properties{}})
			}
			if _, err := receive[*packets.Puback](c); err != nil {
				return err
			}
		}
		return nil
	})
}

func takeMQTT(ctx context.Context, address string, count int) (bodies [][]byte, err error) {
	err = onMQTT(ctx, address, "bench", func(c *mqttClient) error {
		for len(bodies) < count {
			publish, err := receive[*packets.Publish](c)
			if err != nil {
				return err
			}
			bodies = append(bodies, publish.Payload)
			c.send(&packets.Puback{PacketID: publish.PacketID, Properties: &packets.Properties{}})
		}
		return nil
	})
	return bodies, err
}
