package cache

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

const maxLinkRequest = 1 << 20

// Handler answers one job's requests under /cache/, for the objects in its ticket alone.
func (s *Store) Handler(ticket job.Ticket) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+plan.CacheLinkPath, func(w http.ResponseWriter, r *http.Request) { s.serveLink(w, r, ticket) })
	if f, ok := s.signer.(folder); ok {
		routes.HandleFunc(folderPath, func(w http.ResponseWriter, r *http.Request) { f.serve(w, r, ticket) })
	}
	return routes
}

func (s *Store) serveLink(w http.ResponseWriter, r *http.Request, ticket job.Ticket) {
	var request plan.LinkRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxLinkRequest)).Decode(&request); err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	if !allowed(ticket, request) {
		refuse(w, http.StatusForbidden, "this is not among the job's caches")
		return
	}
	if s.signer == nil {
		refuse(w, http.StatusConflict, "this runner has no bucket")
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), signTimeout)
	defer cancel()
	link, err := s.signer.sign(ctx, request, life(ticket))
	if err != nil {
		// The pod would retry a 5xx, and the vendors' libraries have done that already.
		refuse(w, http.StatusFailedDependency, err.Error())
		return
	}
	_ = json.NewEncoder(w).Encode(link) // If the pod has gone, nobody is left to tell.
}

func allowed(ticket job.Ticket, request plan.LinkRequest) bool {
	writable := slices.Contains(ticket.CacheUploads, request.Object)
	switch request.Method {
	case http.MethodGet:
		return request.UploadID == "" && slices.Contains(ticket.CacheObjects, request.Object)
	case http.MethodPut, http.MethodPost:
		return writable
	case http.MethodDelete:
		return writable && request.UploadID != ""
	}
	return false
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": message})
}
