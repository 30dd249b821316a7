package servers

import "github.com/twmb/franz-go/pkg/kfake"

// KafkaServer is franz-go's kfake, which speaks Kafka's protocol from within
// this process. Debian has no Kafka.
type KafkaServer struct {
	*Server
	// Cluster is new after each start.
	Cluster *kfake.Cluster
}

// Kafka starts one broker that keeps its topics on disk.
func Kafka(more ...kfake.Opt) (k *KafkaServer, err error) {
	k = new(KafkaServer)
	k.Server, err = launch(Options{}, func(s *Server) error {
		options := append(more, kfake.Ports(portOf(s.Address)), kfake.DataDir(s.path("data")))
		s.start = func() (stop func(), err error) {
			if k.Cluster, err = kfake.NewCluster(options...); err != nil {
				return nil, err
			}
			return k.Cluster.Close, nil
		}
		return nil
	})
	return k, err
}
