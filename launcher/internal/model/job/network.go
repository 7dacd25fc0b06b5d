package job

// Network is what a compute node can communicate over.
type Network struct {
	// Known is false until a compute node has been looked at.
	Known      bool        `json:"known"`
	Ports      []Port      `json:"ports,omitempty"`
	Interfaces []Interface `json:"interfaces,omitempty"`
	// Platforms are those whose devices the node has.
	Platforms []string `json:"platforms,omitempty"`
}

// Port is one port of an RDMA adapter.
type Port struct {
	Device    string `json:"device"` // mlx5_0
	Number    int    `json:"number"`
	Active    bool   `json:"active"`
	LinkLayer string `json:"link_layer"` // InfiniBand or Ethernet
	// GIDIndex is the RoCE v2 entry to use, or -1 where there is none.
	GIDIndex  int    `json:"gid_index"`
	Interface string `json:"interface,omitempty"` // IPoIB or RoCE
}

// Interface is an IP interface that is up and can reach other nodes.
type Interface struct {
	Name string `json:"name"`
	// Primary marks the interface that holds the address of the node's name,
	// or else the default route: the one that the launcher itself gets through.
	Primary bool `json:"primary,omitempty"`
}

// ActivePorts returns the ports that can carry traffic.
func (n Network) ActivePorts() []Port {
	var active []Port
	for _, port := range n.Ports {
		if port.Active {
			active = append(active, port)
		}
	}
	return active
}

// UnusedAdapter is a job on several nodes that runs on sockets, though RDMA is active.
type UnusedAdapter struct {
	Nodes   Count    `json:"nodes"`
	Devices []string `json:"devices"`
	// The rest is the remedy: either to unset Variable, whose Value asks for sockets, or to set it
	// to Interface, or else the Advice of knowledge/variables.toml.
	Variable  string `json:"variable,omitempty"`
	Value     string `json:"value,omitempty"`
	Interface string `json:"interface,omitempty"`
	Advice    string `json:"advice,omitempty"`
}
