package servers

import (
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"syscall"
)

// MosquittoProgram is the server that Mosquitto starts.
var MosquittoProgram = Program{Pattern: "/usr/sbin/mosquitto", Package: "mosquitto"}

// By default Mosquitto drops what is past 1,000 messages for a subscriber.
const mosquittoSettings = `user %s
listener %d 127.0.0.1
password_file passwords
persistence true
max_queued_messages 0
`

const mosquittoTLS = `listener %d 127.0.0.1
certfile cert.pem
keyfile key.pem
cafile cert.pem
require_certificate true
`

// Mosquitto starts an MQTT broker. It saves its sessions only now and then, and
// at its end, so it is stopped with SIGTERM.
func Mosquitto(options Options) (*Server, error) {
	program, err := MosquittoProgram.Find()
	if err != nil {
		return nil, err
	}
	return launch(options, func(s *Server) error {
		me, err := user.Current()
		if err != nil {
			return err
		}
		settings := fmt.Sprintf(mosquittoSettings, me.Username, portOf(s.Address))
		if s.TLSAddress != "" {
			settings += fmt.Sprintf(mosquittoTLS, portOf(s.TLSAddress))
		}
		s.start = func() (func(), error) {
			return s.run(exec.Command(program, "-c", "mosquitto.conf"), syscall.SIGTERM, listening(s.Address))
		}
		return errors.Join(
			s.write("mosquitto.conf", settings+options.Settings),
			exec.Command("/usr/bin/mosquitto_passwd", "-b", "-c", s.path("passwords"), User, Password).Run(),
		)
	})
}
