rack: file
