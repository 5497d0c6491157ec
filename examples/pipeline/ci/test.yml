.test:
  stage: test
  timeout: 2 minutes

serve:
  extends: .test
  needs: [build]
  services:
    - name: alpine
      alias: echo-server
      command: [nc, -lk, -p, "8080", -e, cat]
      variables:
        HEALTHCHECK_TCP_PORT: "8080"
  script:
    - cat site/en.txt site/fr.txt | nc -w 2 echo-server 8080 > answer.txt
    - grep Hello answer.txt
    - grep Bonjour answer.txt
    - echo "Version $VERSION works"

german:
  extends: .test
  needs: []
  allow_failure: true
  script:
    - grep -c '^de ' src/greetings.txt
