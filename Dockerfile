# One image holds all four programs. docs/deployment.md says how to run them.
ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -X github.com/mooring/mooring/internal/app/cli.release=${VERSION}" -o /out/ ./cmd/... && mkdir /empty

FROM scratch
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE /
# The public authorities, for webhooks, and for a NATS server whose certificate needs no cluster.ca-file.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from the folder that it covers.
COPY --from=build --chown=65532:65532 /empty /etc/mooring
COPY --from=build --chown=65532:65532 /empty /var/lib/mooring
# Each tier is alone in its container, so all can have the same HTTP port and health check.
ENV PATH=/usr/local/bin \
    MOORING_DATA=/var/lib/mooring \
    MOORING_HOST=0.0.0.0 \
    MOORING_HTTP_LISTEN=7480
USER 65532:65532
EXPOSE 7400/udp 7400/tcp 3478/udp 3479/udp 7402/tcp 7480/tcp
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m CMD ["mooring", "health"]
CMD ["mooring", "--help"]
