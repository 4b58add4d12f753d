add_suite(config test_harness lcal_objects)
target_link_options(test_config PRIVATE LINKER:--wrap=EVP_sha256,--wrap=OPENSSL_init_ssl)
