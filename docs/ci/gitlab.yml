# Add to .gitlab-ci.yml, and set the variable EXECNET_URL to this repository's git URL.
models:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0" # the baseline is read from history
    GIT_SUBMODULE_STRATEGY: recursive
  before_script:
    - apt-get update -qq && apt-get install -y -qq git-lfs
    - git lfs install --local && git lfs pull
    - pip install "git+$EXECNET_URL"
  script:
    # A merged-results pipeline runs on a merge commit, whose first parent is the target branch.
    - baseline='HEAD^1'
    - if [ "$CI_MERGE_REQUEST_EVENT_TYPE" = detached ]; then baseline=$CI_MERGE_REQUEST_DIFF_BASE_SHA; fi
    - execnet gate --against "$baseline" --json result.json --junit junit.xml
  artifacts:
    when: always
    paths: [result.json]
    reports:
      junit: junit.xml
