# Add to .gitlab-ci.yml, and set the variable EXECNET_URL to this repository's git URL.
models:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0" # the baseline is read from history
  script:
    - pip install "git+$EXECNET_URL"
    - execnet gate --against "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --json result.json --junit junit.xml
  artifacts:
    when: always
    paths: [result.json]
    reports:
      junit: junit.xml
