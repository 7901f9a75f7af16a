package shop

import (
	"fmt"
	"strings"
	"testing"
)

func TestNeeds(t *testing.T) {
	for {
		fmt.Println(strings.Repeat("HIDDEN-TEXT", 100))
	}
}
