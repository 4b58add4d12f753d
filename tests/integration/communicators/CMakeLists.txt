add_suite(lcal_objects SECONDS 15)
target_link_options(${suite} PRIVATE LINKER:--wrap=EVP_sha256,--wrap=OPENSSL_init_ssl)
