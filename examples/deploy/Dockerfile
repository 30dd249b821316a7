# From the root of the checkout:
#
#   docker build -f examples/deploy/Dockerfile -t flowd:dev .

FROM golang:1.26 AS build
ARG VERSION=dev
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build VERSION=$VERSION \
 && install -D -t /image/usr/local/bin bin/flowd* \
 && install -D -m 644 -t /image/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt \
 && install -D -m 644 -t /image/etc/flowd examples/deploy/flow.hcl \
 && install -d -m 1777 /image/tmp \
 && install -d -m 700 -o 65532 -g 65532 /image/var/lib/flowd

# The programs are static, and hold the time zones.
FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/local/bin
VOLUME /var/lib/flowd
HEALTHCHECK CMD ["flowd", "health"]
ENTRYPOINT ["flowd"]
CMD ["run", "/etc/flowd", "--data-dir", "/var/lib/flowd/data"]
