# The build step behind embed_files().
set(entries "")
foreach(name IN LISTS FILES)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"support/embedded.hpp\"
namespace torchtriage {
const EmbeddedFiles& ${FUNCTION}() {
  static const EmbeddedFiles files{
${entries}  };
  return files;
}
}
")
