from remove_diffusers.cli import main

main()
