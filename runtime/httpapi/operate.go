package httpapi

import (
	"io"
	"net/http"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

func (s *Server) start(c *call) error { return c.done(s.daemon().Start(c.r.Context(), c.ref)) }

func (s *Server) stop(c *call) error { return c.done(s.daemon().Stop(c.r.Context(), c.ref)) }

func (s *Server) fire(c *call) error { return c.done(s.daemon().Fire(c.r.Context(), c.ref)) }

func (s *Server) unsubscribe(c *call) error {
	return c.done(s.daemon().Delete(c.r.Context(), string(c.ref)+"/"+c.r.PathValue("subscription")))
}

func (s *Server) deleteOrphan(c *call) error {
	return c.done(s.daemon().Delete(c.r.Context(), c.r.PathValue("orphan")))
}

func (s *Server) reload(c *call) error {
	changes, err := s.daemon().Reload(c.r.Context())
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, changes)
}

func (s *Server) status(c *call) error {
	status, err := s.daemon().Status(c.r.Context())
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, status)
}

func (s *Server) healthy(c *call) error {
	return c.answer(http.StatusOK, map[string]string{"status": "ok"})
}

func (s *Server) ready(c *call) error {
	if err := s.readiness(); err != nil {
		return control.Errorf(wire.ErrNotReady, "not ready: %s", err.Error())
	}
	return s.healthy(c)
}

func (s *Server) describe(c *call) error {
	c.w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(c.w, openAPI)
	return nil
}
