# LAKEWIRE_PASSWORD=... docker compose -f docker/compose.yaml up --build
name: lakewire

services:
  lakewire:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      LAKEWIRE_PASSWORD: ${LAKEWIRE_PASSWORD:?set it to the password for the role admin}
    ports:
      - "127.0.0.1:5439:5439"
      - "127.0.0.1:5440:5440"
    volumes:
      - warehouse:/warehouse
      # To read a folder of your own, set LAKEWIRE_FILES to its absolute path. User 10001 needs access to it.
      - ${LAKEWIRE_FILES:-files}:/files
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  warehouse:
  files:
