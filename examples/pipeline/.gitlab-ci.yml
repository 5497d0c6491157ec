# Try it from this folder: gitlab-runner exec
# It needs nothing but BusyBox, and no network.
include: ci/*.yml

stages: [build, test, deploy]

default:
  image: alpine

build:
  stage: build
  parallel:
    matrix:
      - LANGUAGE: [en, fr]
  cache:
    key: words-$LANGUAGE
    paths: [.cache/]
  script:
    - sh src/build.sh "$LANGUAGE"
    - echo "VERSION=1.0-$CI_COMMIT_SHORT_SHA" > build.env
  artifacts:
    paths: [site/]
    reports:
      dotenv: build.env

publish:
  stage: deploy
  needs: [build, serve]
  script:
    - echo "Publishing version $VERSION:" site/*
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
      allow_failure: true
