package servers

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
)

// RabbitMQProgram is the server that RabbitMQ starts.
var RabbitMQProgram = Program{Pattern: "/usr/lib/rabbitmq/bin/rabbitmq-server", Package: "rabbitmq-server"}

const rabbitSettings = `listeners.tcp.1 = %s
default_user = %s
default_pass = %s
log.console = true
log.file = false
`

const rabbitTLS = `listeners.ssl.1 = %s
ssl_options.certfile = %[2]s/cert.pem
ssl_options.keyfile = %[2]s/key.pem
ssl_options.cacertfile = %[2]s/cert.pem
`

// erlangFlags hold for every Erlang that the server starts too.
const erlangFlags = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none"

// RabbitMQ starts a node, with an epmd of its own. It is stopped with SIGKILL.
// Its TLS asks for no client certificate, as Erlang refuses a self-signed one.
func RabbitMQ(options Options) (*Server, error) {
	program, err := RabbitMQProgram.Find()
	if err != nil {
		return nil, err
	}
	return launch(options, func(s *Server) error {
		epmd, err := FreeAddress()
		if err != nil {
			return err
		}
		epmdPort := strconv.Itoa(portOf(epmd))
		if s.helper, err = s.run(exec.Command("epmd", "-address", "127.0.0.1", "-port", epmdPort), syscall.SIGKILL, listening(epmd)); err != nil {
			return err
		}
		settings := fmt.Sprintf(rabbitSettings, s.Address, User, Password)
		if s.TLSAddress != "" {
			settings += fmt.Sprintf(rabbitTLS, s.TLSAddress, s.Dir)
		}
		s.start = func() (func(), error) {
			// Named here, the node skips its own test of a port on every interface.
			cmd := exec.Command(program, "-sname", "rabbit@localhost", "-noinput")
			cmd.Env = []string{
				"PATH=/usr/bin:/bin", "HOME=" + s.Dir, "LANG=C.UTF-8", "ERL_EPMD_PORT=" + epmdPort, "ERL_AFLAGS=" + erlangFlags,
				"RABBITMQ_ALLOW_INPUT=true", // With this the script becomes Erlang, and so gets the signal.
				"RABBITMQ_NODENAME=rabbit@localhost", "RABBITMQ_CONFIG_FILE=" + s.path("rabbitmq.conf"),
				"RABBITMQ_CONF_ENV_FILE=" + s.path("absent"), "RABBITMQ_ADVANCED_CONFIG_FILE=" + s.path("absent.config"),
				"RABBITMQ_ENABLED_PLUGINS_FILE=" + s.path("plugins"), "RABBITMQ_MNESIA_BASE=" + s.path("data"), "RABBITMQ_LOG_BASE=" + s.Dir,
			}
			return s.run(cmd, syscall.SIGKILL, listening(cmp.Or(s.TLSAddress, s.Address)))
		}
		return errors.Join(s.write("rabbitmq.conf", settings+options.Settings), s.write("plugins", "[]."))
	})
}
