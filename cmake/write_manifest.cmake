# Writes FOLDER/manifest.json for a runtime, with a checksum of every file in FOLDER.
# dyno_manifest runs this script. For a plug-in it also passes TAG, and for a llama runtime TAG,
# LLAMA_FOLDER and LLAMA_HEADERS.
file(GLOB_RECURSE files RELATIVE "${FOLDER}" "${FOLDER}/bin/*" "${FOLDER}/lib/*")
set(entries)
foreach(file IN LISTS files)
  file(SHA256 "${FOLDER}/${file}" checksum)
  list(APPEND entries "    \"${file}\": \"${checksum}\"")
endforeach()
list(JOIN entries ",\n" entries)

if(LLAMA_FOLDER)
  string(REGEX REPLACE "([\"\\\\])" "\\\\\\1" folder "${LLAMA_FOLDER}")
  set(llama "\n  \"llama\": {\"folder\": \"${folder}\", \"headers_sha256\": \"${LLAMA_HEADERS}\"},")
endif()

file(WRITE "${FOLDER}/manifest.json" "{
  \"format\": 1,
  \"id\": \"${BACKEND}${TAG}-${OS}-${ARCH}\",
  \"version\": \"${VERSION}\",
  \"protocol\": ${PROTOCOL},
  \"platform\": {\"os\": \"${OS}\", \"arch\": \"${ARCH}\"},
  \"backend\": \"${BACKEND}\",
  \"rank\": 0,
  \"executable\": \"${EXECUTABLE}\",${llama}
  \"files\": {
${entries}
  }
}
")
