name: figure1
