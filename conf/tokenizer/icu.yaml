name: icu
