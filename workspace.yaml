load_from:
  - python_module:
      module_name: incoming_pipeline.definitions
      location_name: incoming
      working_directory: data
