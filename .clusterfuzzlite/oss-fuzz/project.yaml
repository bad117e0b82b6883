homepage: REPOSITORY_URL
main_repo: REPOSITORY_URL
primary_contact: CONTACT_ADDRESS
language: rust
base_os_version: ubuntu-24-04
fuzzing_engines:
  - libfuzzer
sanitizers:
  - address
