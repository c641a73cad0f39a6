# Add to .gitlab-ci.yml, and set the variable EXECNET_URL to this repository's git URL.
models:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0" # the baseline is read from history
    GIT_SUBMODULE_STRATEGY: recursive
  before_script:
    - apt-get update -qq && apt-get install -y -qq git-lfs
    - git lfs install --local && git lfs pull
    # execnet is installed without a runtime, and then names the one that your project pins.
    - tool=$(mktemp -d)
    - git clone -q --depth 1 "$EXECNET_URL" "$tool"
    - pip install -q -r "$tool/requirements-without-runtime.txt"
    - pip install -q --no-deps "$tool"
    - execnet gate --requirements > "$tool/needed.txt"
    - pip install -q -r "$tool/needed.txt"
    - if [ -d .dvc ]; then dvc pull; fi
  script:
    # A push may hold several commits, so its baseline is the branch as it was before. Without a push, that is zeros.
    - case "$CI_COMMIT_BEFORE_SHA" in *[!0]*) baseline=$CI_COMMIT_BEFORE_SHA ;; *) baseline='HEAD^1' ;; esac
    # A merged-results pipeline runs on a merge commit, whose first parent is the target branch.
    - if [ -n "$CI_MERGE_REQUEST_EVENT_TYPE" ]; then baseline='HEAD^1'; fi
    - if [ "$CI_MERGE_REQUEST_EVENT_TYPE" = detached ]; then baseline=$CI_MERGE_REQUEST_DIFF_BASE_SHA; fi
    - execnet gate --against "$baseline" --json result.json --junit junit.xml
  artifacts:
    when: always
    paths: [result.json]
    reports:
      junit: junit.xml
