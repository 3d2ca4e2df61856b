# In the stack file: command: python worker.py python your_program.py
FROM pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
RUN pip install --no-cache-dir boto3
WORKDIR /app
COPY . .
