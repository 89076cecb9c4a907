from incoming_pipeline.cli import main

main()
