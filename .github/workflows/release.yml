# Publishes the binaries, the image and the chart for a tag such as v0.1.0. See docs/releasing.md.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/spaces-canary
  CHARTS: oci://${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/charts

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.versions.outputs.version }}
      rust: ${{ steps.versions.outputs.rust }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Check that the registry is set
        if: vars.REGISTRY == '' || vars.REGISTRY_PATH == ''
        run: |
          echo "::error::Set the repository variables REGISTRY and REGISTRY_PATH"
          exit 1
      - name: Check that the tag is the version of the crates and the chart
        id: versions
        run: |
          version=${GITHUB_REF_NAME#v}
          chart=deploy/helm/spaces-canary/Chart.yaml
          expect() {
            grep -qxF "$1" "$2" || { echo "::error file=$2::The tag needs the line: $1"; exit 1; }
          }
          expect "version = \"$version\"" Cargo.toml
          expect "version: $version" "$chart"
          expect "appVersion: $version" "$chart"
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)" >> "$GITHUB_OUTPUT"

  binary:
    needs: check
    strategy:
      matrix:
        include:
          # The oldest runners, since a binary needs a C library as new as the one it was linked against.
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: ${{ needs.check.outputs.rust }}
      VERSION: ${{ needs.check.outputs.version }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo build --profile dist --locked --package spaces-canary --bin spaces-canary --target "$TARGET"
      - name: Run it, and pack it
        run: |
          name=spaces-canary-$VERSION-$TARGET
          mkdir "$name"
          cp "target/$TARGET/dist/spaces-canary" LICENSE README.md config.example.toml "$name"
          test "$("$name/spaces-canary" --version)" = "spaces-canary $VERSION"
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: spaces-canary-*.tar.gz
          if-no-files-found: error

  # Each on its own architecture: linking the whole program under emulation is too slow.
  image:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      VERSION: ${{ needs.check.outputs.version }}
      ARCH: ${{ matrix.arch }}
      RUSTUP_TOOLCHAIN: ${{ needs.check.outputs.rust }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build it, and run it
        run: |
          deploy/image/build.sh --output image.tar \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          docker load --input image.tar
          docker tag "spaces-canary:$VERSION" "$IMAGE:$VERSION-$ARCH"
          test "$(docker run --rm --read-only "$IMAGE:$VERSION-$ARCH" --version)" = "spaces-canary $VERSION"
      - name: Push it
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "$REGISTRY" --username "$REGISTRY_USERNAME" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker push "$IMAGE:$VERSION-$ARCH"

  # Nothing gets the release's own name until every part is built.
  publish:
    needs: [check, binary, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v5
        with: {path: assets, merge-multiple: true}
      - name: Pack the chart, with this image as its default
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' deploy/helm/spaces-canary/values.yaml
          helm lint deploy/helm/spaces-canary --set config.cluster=any --set config.namespace=any
          helm package deploy/helm/spaces-canary --destination assets
      - name: Push the image for both architectures, and the chart
        env:
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "$REGISTRY" --username "$REGISTRY_USERNAME" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
          helm registry login "$REGISTRY" --username "$REGISTRY_USERNAME" --password-stdin <<< "$REGISTRY_PASSWORD"
          helm push "assets/spaces-canary-$VERSION.tgz" "$CHARTS"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd assets && sha256sum spaces-canary-* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" assets/* --verify-tag --generate-notes \
            --prerelease="$([[ $VERSION == *-* ]] && echo true || echo false)"
