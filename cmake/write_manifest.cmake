# Writes FOLDER/manifest.json for a runtime, with a checksum of every file in FOLDER.
# Run as: cmake -DFOLDER=... -DBACKEND=... -DVERSION=... -DPROTOCOL=... -DOS=... -DARCH=... -P
file(GLOB_RECURSE files RELATIVE "${FOLDER}" "${FOLDER}/bin/*" "${FOLDER}/lib/*")
set(entries)
foreach(file IN LISTS files)
  file(SHA256 "${FOLDER}/${file}" checksum)
  list(APPEND entries "    \"${file}\": \"${checksum}\"")
endforeach()
list(JOIN entries ",\n" entries)

file(WRITE "${FOLDER}/manifest.json" "{
  \"format\": 1,
  \"id\": \"${BACKEND}-${OS}-${ARCH}\",
  \"version\": \"${VERSION}\",
  \"protocol\": ${PROTOCOL},
  \"platform\": {\"os\": \"${OS}\", \"arch\": \"${ARCH}\"},
  \"backend\": \"${BACKEND}\",
  \"rank\": 0,
  \"executable\": \"bin/llm-dyno-${BACKEND}\",
  \"files\": {
${entries}
  }
}
")
