hostname: patched
