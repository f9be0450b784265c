# From the repository's root: docker build --file deploy/Dockerfile --tag localhost/soloist:0.1.0 .
# `cargo xtask dist` makes the same image without Docker or a registry.
ARG BUILDER=rust:1.95
FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
RUN cargo xtask dist

FROM scratch
COPY --from=build /source/target/dist/root/ /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["soloist"]
