.test:
  stage: test
  timeout: 2 minutes

serve:
  extends: .test
  needs: [build]
  services:
    - name: alpine
      alias: echo-server
      command: [sh, -c, "while true; do nc -l -p 8080 -e cat; done"]
  script:
    - until cat site/* | nc echo-server 8080 > answer.txt; do sleep 1; done
    - grep Hello answer.txt
    - grep Bonjour answer.txt
    - echo "Version $VERSION works"

german:
  extends: .test
  needs: []
  allow_failure: true
  script:
    - grep -c '^de ' src/greetings.txt
